"""Write a model or a checkpoint as one ONNX file: raw keypoints in, class and score out."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import check_out


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('model', metavar='MODEL', type=Path, help="a model file, or a run's final.pth")
    add('--out', required=True, type=Path, metavar='FILE', help='model.onnx, or a model file')
    add = parser.add_mutually_exclusive_group().add_argument
    add('--accept', type=float, help='another acceptance rate, with no retraining')
    add('--threshold', type=float, help='a threshold of your own')


def run(args: Namespace) -> None:
    from mmossar.apis.export import GRAPH, export

    if args.out.suffix.lower() != GRAPH:
        check_out(args.out)
    model = export(args.model, args.out, args.accept, args.threshold)
    print(f'Saved {args.out}. ONNX Runtime and torch agree on it within 1e-4.')
    if model.threshold is None:
        print(
            'A checkpoint has no calibrated threshold, so the graph gives the class and the '
            'score, but not `known`. Give --threshold, or train with `mmossar fit`.'
        )
    else:
        basis = f'for accept={model.accept}' if model.accept else 'not calibrated'
        print(f'Threshold: {model.threshold:.4g}, {basis}.')
