"""DeepAR and its kin."""

import functools
from pathlib import Path

import gluonts.mx as ts
import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.model.predictor import Predictor
from gluonts.mx.util import get_hybrid_forward_input_names

from tools.ecosystem.trial import flat

HORIZON = 3


def series(*shape):
    waves = 3 + np.sin(np.arange(60) / 2) + np.random.rand(4, *shape, 60)
    entries = [{"start": "2020-01-01", "target": wave} for wave in waves]
    return ListDataset(entries, "D", one_dim_target=not shape)


def forecasts(predictor, data):
    return np.array([each.mean for each in predictor.predict(data, num_samples=5)])


def estimate(make, trial, shape=(), is_random=True, exports=True):
    """Sampled forecasts cannot be compared, so for those the training network's numbers stand."""
    data = series(*shape)
    np.save(trial.own / "shape.npy", np.array(shape, int))
    estimator = make(batch_size=4, trainer=ts.Trainer(epochs=2, num_batches_per_epoch=2))
    transformed = estimator.create_transformation().apply(data)
    batch = next(iter(estimator.create_training_data_loader(transformed)))
    net = estimator.create_training_network()
    inputs = [batch.get(name) for name in get_hybrid_forward_input_names(type(net))]
    net.initialize()
    net(*inputs)
    trial.share_weights(net)
    for hybridize in False, estimator.trainer.hybridize:
        net.hybridize(hybridize)
        trial.train(net, lambda: flat(net(*inputs))[0].mean(), rate=1e-3, train_mode=False)

    predictors = {"trained": estimator.train(data)}
    if exports:
        predictors["symbolic"] = predictors["trained"].as_symbol_block_predictor(dataset=data)
    for name, predictor in predictors.items():
        (trial.own / name).mkdir()
        predictor.serialize(trial.own / name)
        own = forecasts(Predictor.deserialize(trial.own / name), data)
        theirs = forecasts(Predictor.deserialize(trial.reference / name), data)
        trial.note(name, [np.isfinite(own), np.isfinite(theirs) if is_random else theirs])


def run_exports(trial):
    data = series(*np.load(trial.own / "shape.npy"))
    for folder in filter(Path.is_dir, trial.own.iterdir()):
        trial.note(folder.name, np.isfinite(forecasts(Predictor.deserialize(folder), data)))


def case(estimator, *args, shape=(), is_random=True, exports=True, **settings):
    make = functools.partial(estimator, *args, prediction_length=HORIZON, **settings)
    return functools.partial(estimate, make, shape=shape, is_random=is_random, exports=exports)


SMALL = {"freq": "D", "num_cells": 8, "num_layers": 1}
CASES = {
    "DeepAR": case(ts.DeepAREstimator, **SMALL),
    "DeepAR_counts": case(
        ts.DeepAREstimator,
        **SMALL,
        cell_type="gru",
        distr_output=ts.distribution.NegativeBinomialOutput(),
    ),
    "DeepState": case(
        ts.DeepStateEstimator,
        exports=False,
        **SMALL,
        use_feat_static_cat=False,
        cardinality=[1],
        past_length=6,
    ),
    "DeepVAR": case(ts.DeepVAREstimator, **SMALL, target_dim=2, rank=1, shape=(2,)),
    "DeepFactor": case(ts.DeepFactorEstimator, freq="D", num_hidden_global=6, num_factors=2),
    "FeedForward": case(
        ts.SimpleFeedForwardEstimator, sampling=False, is_random=False, exports=False
    ),
    "Transformer": case(ts.TransformerEstimator, freq="D", model_dim=8, num_heads=2),
    "MQCNN": case(
        ts.MQCNNEstimator, exports=False, freq="D", channels_seq=[4, 4, 4], is_random=False
    ),
    "NBEATS": case(ts.NBEATSEstimator, freq="D", num_stacks=2, widths=[8], is_random=False),
    "TFT": case(
        ts.TemporalFusionTransformerEstimator,
        exports=False,
        freq="D",
        hidden_dim=8,
        num_heads=2,
        is_random=False,
    ),
    "LSTNet": case(
        ts.LSTNetEstimator,
        context_length=12,
        num_series=2,
        skip_size=2,
        ar_window=3,
        channels=4,
        kernel_size=3,
        rnn_num_cells=4,
        rnn_num_layers=1,
        shape=(2,),
        is_random=False,
    ),
    "GaussianProcess": case(ts.GaussianProcessEstimator, freq="D", cardinality=1),
    "WaveNet": case(
        ts.WaveNetEstimator,
        freq="D",
        num_bins=16,
        n_residue=4,
        n_skip=4,
        dilation_depth=2,
        train_window_length=8,
    ),
}
