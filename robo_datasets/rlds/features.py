"""From our fields to stock TFDS features, so that a built dataset loads without this package."""

import numpy as np
import tensorflow_datasets as tfds

from robo_datasets.core.fields import ANY, TEXT, Field
from robo_datasets.rlds.encode import nest
from robo_datasets.rlds.schema import Schema


def feature(field: Field) -> tfds.features.FeatureConnector:
    shape, doc = tuple(None if size == ANY else size for size in field.shape), field.doc or None
    if field.is_camera:
        return tfds.features.Image(
            shape=shape, dtype=np.dtype(field.dtype).type, encoding_format=field.encoding, doc=doc
        )
    if field.dtype == TEXT and not shape:
        return tfds.features.Text(doc=doc)
    if field.dtype == TEXT and shape == (None,):
        return tfds.features.Sequence(tfds.features.Text(), doc=doc)
    dtype = np.str_ if field.dtype == TEXT else np.dtype(field.dtype).type
    if not shape and not field.encoding:
        return tfds.features.Scalar(dtype=dtype, doc=doc)
    return tfds.features.Tensor(shape=shape, dtype=dtype, encoding=field.encoding or "none", doc=doc)


def features_dict(schema: Schema) -> tfds.features.FeaturesDict:
    steps = tfds.features.Dataset(nest({key: feature(field) for key, field in schema.steps.items()}))
    return tfds.features.FeaturesDict(
        {"steps": steps} | nest({key: feature(one) for key, one in schema.episode.items()})
    )
