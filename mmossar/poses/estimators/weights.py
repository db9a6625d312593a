"""Put BlazePose's networks in the package. Installing mmossar runs this, and nothing else does.

Google publishes them in MediaPipe's wheel. As a dependency, that would hold NumPy and protobuf
back, bring JAX and overwrite OpenCV, so pip downloads it and two files are kept. ``setup.py`` runs
this file alone, with the standard library and pip.
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

FOLDER = Path(__file__).parent
WHEEL = 'mediapipe==0.10.21'  # the last that holds the networks
DETECTOR, LANDMARKS = 'pose_detection.tflite', 'pose_landmark_full.tflite'
DIGESTS = {
    DETECTOR: '9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c',
    LANDMARKS: 'e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f',
}
# Any machine takes the same wheel, since none of its code is installed or run.
DOWNLOAD = (
    *('download', '--quiet', '--no-input', '--disable-pip-version-check', '--no-deps'),
    *('--only-binary=:all:', '--python-version=3.11', '--platform=manylinux_2_28_x86_64'),
    '--retries=1',
)


def fetch(folder: Path, requirement: str = WHEEL, digests: Mapping[str, str] = DIGESTS) -> None:
    """Copy files of a wheel into a folder that lacks them, or raise ``OSError``.

    Args:
        digests: The SHA-256 of each file, by its name.
    """
    if all(_digest(folder / name) == digest for name, digest in digests.items()):
        return
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, '-m', 'pip', *DOWNLOAD, '--dest', scratch, requirement]
        # In an empty folder, where `-m pip` finds no file of the user's.
        done = subprocess.run(command, capture_output=True, errors='replace', cwd=scratch)
        if done.returncode:
            cause = done.stderr.strip().rpartition('\n')[2]
            raise OSError(f'pip could not download {requirement} ({cause}).')
        with zipfile.ZipFile(next(Path(scratch).glob('*.whl'))) as wheel:
            members = {Path(member).name: member for member in wheel.namelist()}
            for name, digest in digests.items():
                content = wheel.read(members[name]) if name in members else b''
                if hashlib.sha256(content).hexdigest() != digest:
                    raise OSError(f"pip's {requirement} has another {name}.")
                (folder / name).write_bytes(content)


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


if __name__ == '__main__':
    try:
        fetch(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
    except OSError as error:
        sys.exit(f"BlazePose's networks are not installed: {error}")
