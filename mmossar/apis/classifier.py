"""``fit`` and ``predict`` as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

import mmossar
from mmossar.engine.training_data import as_label, as_list
from mmossar.evaluation.predictions import decisive_scores
from mmossar.formats.layouts import LayoutLike
from mmossar.runtime import Prediction
from mmossar.runtime.labels import UNKNOWN, class_of
from mmossar.utils.errors import InputError


class OpenSetClassifier(ClassifierMixin, BaseEstimator):
    """Names known actions, and gives ``unknown_label`` to any other.

    ``X`` is a list of clips of any lengths, or an array of them. The other parameters are those of
    :func:`mmossar.fit`. ``fps`` is one number, since a list would not follow the splits.

    Args:
        unknown_label: What ``predict`` gives a rejected clip. By default it is -1 among numbers,
            and 'unknown' among strings. If you set it, ``fit`` leaves out the clips that have it.

    Attributes:
        model_: The :class:`Model`, to save, export or explain with.
        classes_: The known labels, sorted.
        unknown_label_: The label of rejected clips.
    """

    __metadata_request__fit: ClassVar = dict(groups=True)

    def __init__(
        self,
        layout: LayoutLike,
        *,
        accept: float = 0.95,
        seed: int = 0,
        fps: float | None = None,
        mirror: bool = False,
        negatives: Any = None,
        method: str | None = None,
        backbone: str | None = None,
        schedule: str | None = None,
        people: int | None = None,
        options: Mapping[str, Any] | None = None,
        verbose: bool = False,
        unknown_label: Any = None,
    ) -> None:
        self.layout = layout
        self.accept = accept
        self.seed = seed
        self.fps = fps
        self.mirror = mirror
        self.negatives = negatives
        self.method = method
        self.backbone = backbone
        self.schedule = schedule
        self.people = people
        self.options = options
        self.verbose = verbose
        self.unknown_label = unknown_label

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train and calibrate. ``groups`` says who acts in each clip."""
        clips, labels = as_list(X, 'X'), column_or_1d(y, warn=True)
        groups = None if groups is None else as_list(groups, 'groups')
        check_consistent_length(range(len(clips)), labels, groups)
        unknown = self._unknown(labels)
        rows = np.flatnonzero(labels != unknown)
        settings = self.get_params(deep=False)
        del settings['unknown_label']
        self.model_ = mmossar.fit(
            [clips[row] for row in rows],
            labels[rows].tolist(),
            groups=groups and [groups[row] for row in rows],
            **settings,
        )
        self.classes_, self.unknown_label_ = np.array(self.model_.labels, labels.dtype), unknown
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each clip's label, [N]. The dtype is that of ``y``, widened to hold the unknown label."""
        indices, own = self._classes(X), self.classes_.dtype
        labels = np.array([*self.classes_.tolist(), self.unknown_label_])
        fits = np.can_cast(np.min_scalar_type(self.unknown_label_), own)
        return labels[indices].astype(own if fits else labels.dtype)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each clip's familiarity, higher for known, [N]. It is lowest where there is no pose."""
        return decisive_scores(self._predictions(X), self.model_.threshold)

    def decision_function(self, X: Any) -> np.ndarray:
        """Familiarity less the threshold, [N]: negative for rejected, as in an outlier detector."""
        return self.score_samples(X) - self.model_.threshold

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, where a label that it was not fitted on is right if its clip is rejected."""
        found, labels = self._classes(X), column_or_1d(y).tolist()
        check_consistent_length(found, labels, sample_weight)
        indices = {label: class_of(label, self.model_.labels) for label in {*labels}}
        return float(np.average(found == [*map(indices.get, labels)], weights=sample_weight))

    def _unknown(self, labels: np.ndarray) -> Any:
        are_strings = any(isinstance(label, str) for label in labels)
        if self.unknown_label is None:
            if (default := 'unknown' if are_strings else UNKNOWN) in labels.tolist():
                raise InputError(
                    f'y has the label {default!r}, which rejected clips get. If its clips are of '
                    f'unknown actions, set unknown_label={default!r}, and they are not trained on. '
                    'If it is a class, set another unknown_label.'
                )
            return default
        unknown = as_label(self.unknown_label, 'unknown_label')
        if isinstance(unknown, str) != are_strings:
            kind = 'string' if are_strings else 'number'
            raise InputError(f'unknown_label is {unknown!r}. Give a {kind}, as the labels are.')
        return unknown

    def _predictions(self, X: Any) -> list[Prediction]:
        check_is_fitted(self)
        return self.model_.predict(as_list(X, 'X'), fps=self.fps)

    def _classes(self, X: Any) -> np.ndarray:
        return np.array([class_of(p.label, self.model_.labels) for p in self._predictions(X)], int)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.allow_nan = False, True
        return tags
