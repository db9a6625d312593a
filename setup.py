"""Put the ``configs`` folder and BlazePose's networks in the package. See pyproject.toml too."""

import subprocess
import sys
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build_py import build_py

ESTIMATORS = Path('mmossar/poses/estimators')


class BuildWithWeights(build_py):
    """With no package index in reach it goes on, and the estimator says what to run."""

    def run(self) -> None:
        super().run()
        folder = ESTIMATORS if self.editable_mode else self.build_lib / ESTIMATORS
        subprocess.run([sys.executable, '-P', ESTIMATORS / 'weights.py', folder])


configs = find_namespace_packages('configs', exclude=['*__pycache__'])

setup(
    packages=[
        *find_namespace_packages(include=['mmossar', 'mmossar.*'], exclude=['*__pycache__']),
        'mmossar.configs',
        *(f'mmossar.configs.{name}' for name in configs),
    ],
    cmdclass=dict(build_py=BuildWithWeights),
    package_dir={'mmossar.configs': 'configs'},
    package_data={'': ['*.csv', '*.html', '*.json', '*.pth', '*.tflite', '*.txt']},
)
