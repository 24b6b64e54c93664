"""Short ways to fit and to prepare rows."""

from ecsago_islands import ECSAGO
from ecsago_islands.config import Config
from ecsago_islands.parallel.rows import Partition
from ecsago_islands.preprocess.fitting import fit_preparation
from ecsago_islands.presets import axes_rule
from ecsago_islands.readers.table.record import Table


def prepared(values, **settings):
    config = Config(**settings)
    return fit_preparation(Table(values, "X"), config, Partition(), axes_rule(config))


def fit(values, weights=None, **settings):
    model = ECSAGO(**{"random_state": 0, "backend": "cpu", **settings})
    return model.fit(values, sample_weight=weights)


def reloaded(model, folder):
    model.save(folder / "model.h5")
    return ECSAGO.load(folder / "model.h5")
