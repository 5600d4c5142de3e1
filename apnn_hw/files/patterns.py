"""A user's patterns before they become neurons: a table, an array or a folder of pictures."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from apnn_hw import limits
from apnn_hw.errors import InputError, located
from apnn_hw.files.grid import ExpectedShape, Grid
from apnn_hw.files.reading import Table, read_table
from apnn_hw.files.text import TextTable

__all__ = ["read_patterns"]

_PICTURES = "png", "jpg", "jpeg", "bmp", "gif", "tif", "tiff", "pbm", "pgm", "ppm", "webp"
_Shape: TypeAlias = tuple[int, ...] | None


def read_patterns(
    source: Any, expected: ExpectedShape, image: _Shape = None, white: float | None = None
) -> tuple[Grid, _Shape, float | None]:
    """The rows, with a gap for each empty cell or NaN; their shape as pictures; and white's value.

    Picture files are resized to the shape `image`, and scaled to have this `white`.
    """
    if hasattr(source, "to_csv"):
        table = Table(Path("patterns"), "", TextTable(source.to_csv(), "patterns", ","))
        expected = ExpectedShape()  # A frame always has a header and an index.
    elif not isinstance(source, (str, PathLike)):
        table = Table(Path("patterns"), "", _as_array(source))
    elif Path(source).is_dir() or _is_picture(Path(source)):
        return _read_pictures(Path(source), image, white)
    else:
        table = read_table(Path(source))
    grid = table.nearest(replace(expected, columns=None) if table.header else expected)
    shape = getattr(table.content, "shape", ())[1:]  # An array may be a stack of pictures.
    return replace(grid, blanks=True), shape if len(shape) == 2 or shape[2:] == (3,) else None, None


def _as_array(source: Any) -> np.ndarray:
    with suppress(TypeError, ValueError, OverflowError):
        if np.size(source) and not np.iscomplexobj(source):
            return np.atleast_2d(np.asarray(source, float))
    raise InputError("patterns: this is not a table of real numbers; give a row each")


def _is_picture(path: Path) -> bool:
    return path.suffix[1:].lower() in _PICTURES


def _picture_paths(folder: Path) -> list[Path]:
    """The pictures in a folder, or in a subfolder for each class, by name. Hidden ones are not."""
    loose, filed = (sorted(filter(_is_picture, folder.glob(g))) for g in ("[!.]*", "[!.]*/[!.]*"))
    if loose and filed:
        raise InputError(
            f"{folder}: {loose[0].name} is in no subfolder, so it has no class, but "
            f"{filed[0].name} is; put all pictures in subfolders, or none"
        )
    if not loose and not filed:
        raise InputError(f"{folder}: there are no pictures in it; add {', '.join(_PICTURES)} files")
    return loose or filed


def _read_pictures(source: Path, shape: _Shape, white: float | None) -> tuple[Grid, _Shape, float]:
    """A row for each page: its pixels row by row, and then any subfolder's name.

    Pictures are resized to `shape`, and made grey unless it has three channels. Without one, they
    must be of one size, and are in colour if any is. By default, white is as in the deepest.
    """
    pages: list[tuple[Path, np.ndarray]] = []
    for path in _picture_paths(source) if source.is_dir() else [source]:
        with located(path):
            for pixels in _pages(path, shape):
                pages.append((path, pixels))
                limits.VALUES.check(len(pages) * pixels.size)
                if pixels.shape[:2] != pages[0][1].shape[:2]:
                    sizes = ["x".join(map(str, each.shape[:2])) for each in (pixels, pages[0][1])]
                    raise InputError(
                        f"it is {sizes[0]}, but {pages[0][0].name} is {sizes[1]}; "
                        "give an image shape to resize them all to, as in --image 16x16"
                    )
    shape = shape or max(pixels.shape for _, pixels in pages)
    whites = [255 if pixels.dtype == np.uint8 else 65535 for _, pixels in pages]
    white, size = white or max(whites), math.prod(shape)
    labelled = source not in (pages[0][0], pages[0][0].parent)
    values = np.full((len(pages), size + labelled), np.nan)
    for row, (_, pixels), own_white in zip(values, pages, whites, strict=True):
        row[:size] = pixels.repeat(size // pixels.size) * (white / own_white)
    is_text = np.broadcast_to(np.arange(size + labelled) == size, values.shape)
    grid = replace(Grid.of_array(str(source), values), row_noun="picture", is_text=is_text)
    classes = [path.parent.name for path, _ in pages]
    return replace(grid, text_at=lambda row, _: classes[row - 1]), shape, white


def _pages(path: Path, shape: _Shape) -> Iterator[np.ndarray]:
    """Each page as a viewer shows it: upright, and on white. A deep one comes as floats."""
    limits.VALUES.check(math.prod(shape or ()))
    try:
        with Image.open(path) as file:
            # The further frames of a camera's JPEG are previews.
            for page in [file] if file.format == "MPO" else ImageSequence.Iterator(file):
                picture = _on_paper(ImageOps.exif_transpose(page))
                is_rgb = picture.mode == "RGB"
                colour = shape[2:] if shape else is_rgb and np.ptp(np.array(picture), 2).any()
                picture = picture.convert("L") if is_rgb and not colour else picture
                size = (shape[1], shape[0]) if shape else picture.size
                yield np.asarray(picture.resize(size, Image.Resampling.BOX))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read this picture: {error}; save it again") from None


def _on_paper(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        return picture.convert("F")  # Converting 16-bit grey to 8 bits would clip it.
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    layer = picture.convert("RGBA")
    shown = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    # White strokes would vanish on white, so they are shown on black.
    return shown if np.array(shown).min() < 255 else layer.getchannel("A").convert("RGB")
