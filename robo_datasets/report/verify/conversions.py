"""Finds colours that went through YUV with a wrong range or matrix, which changes them too little for other checks."""

import numpy as np

_BLOCKS_ACROSS, _LEAST_BLOCK = 12, 4
_BETTER, _NOISE = 0.25, 0.1  # a mistake explains a picture if it leaves less than this share of the error, and this


def _yuv_of_rgb(red: float, blue: float) -> np.ndarray:
    """The matrix of a standard, from the shares that those colours have in its luma."""
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])


_BT601, _BT709 = _yuv_of_rgb(0.299, 0.114), _yuv_of_rgb(0.2126, 0.0722)
_LIMITED = np.diag([219 / 255, 224 / 255, 224 / 255]) @ _BT601
_MISTAKES = {  # each as a matrix on RGB, and the level that black has before and after it
    "full range read as limited": (np.linalg.inv(_LIMITED) @ _BT601, 16, 0),
    "limited range read as full": (np.linalg.inv(_BT601) @ _LIMITED, 0, 16),
    "BT.601 read as BT.709": (np.linalg.inv(_BT709) @ _BT601, 0, 0),
    "BT.709 read as BT.601": (np.linalg.inv(_BT601) @ _BT709, 0, 0),
}


def wrong_conversion(stored: np.ndarray, source: np.ndarray) -> str | None:
    """Compares two RGB pictures by the means of blocks, which a codec keeps far better than single pixels."""
    block = max(_LEAST_BLOCK, min(stored.shape[:2]) // _BLOCKS_ACROSS)
    if block > min(stored.shape[:2]):
        return None
    found, right = _block_means(stored, block), _block_means(source, block)
    errors = {
        name: _error(found, ((right - before) @ matrix.T + after).clip(0, 255))
        for name, (matrix, before, after) in _MISTAKES.items()
    }
    likeliest = min(errors, key=errors.__getitem__)
    if errors[likeliest] + _NOISE < _BETTER * _error(found, right):
        return f"step 0 has the colours of a wrong conversion to or from YUV: {likeliest}"
    return None


def _block_means(pixels: np.ndarray, block: int) -> np.ndarray:
    """The mean colour of each block, as one row for each."""
    down, across = pixels.shape[0] // block, pixels.shape[1] // block
    bands = pixels[: down * block, : across * block].reshape(down, block, -1).sum(axis=1, dtype=np.float32)
    return np.asarray(bands.reshape(-1, block, 3).sum(axis=1) / block**2)


def _error(first: np.ndarray, second: np.ndarray) -> float:
    """Ignores an offset that all blocks share, since codecs and swscale round a whole picture up or down."""
    return float((first - second).var(axis=0).mean())
