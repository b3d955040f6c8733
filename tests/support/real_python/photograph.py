"""Writes one of scikit-image's photographs as raw RGB bytes. Arguments: name, width, height, file."""

import sys
from pathlib import Path

from PIL import Image
from skimage import data

name, width, height, file = sys.argv[1:]
Path(file).write_bytes(Image.fromarray(getattr(data, name)()).resize((int(width), int(height))).tobytes())
