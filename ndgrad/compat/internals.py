"""MXNet's private attributes that libraries read, made from what ndgrad keeps in their place.

Each class here lends its members to the class of ndgrad that it is named after.
"""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Sequence

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.compat import introspection
from ndgrad.compat.local_store import TestStore
from ndgrad.compat.worker_iterator import MultiWorkerIter
from ndgrad.contrib.amp import LossScaler
from ndgrad.core.array import variable_of
from ndgrad.core.context import Context, current_context
from ndgrad.core.dtypes import DTYPES
from ndgrad.core.storage import STYPES
from ndgrad.gluon import Parameter, Trainer, downloading
from ndgrad.gluon.data import dataloader
from ndgrad.gluon.loading import load_into
from ndgrad.gluon.parameter import Contexts
from ndgrad.image import copyMakeBorder
from ndgrad.kvstore import KVStoreBase
from ndgrad.module.executor_group import split_batch
from ndgrad.ndarray import NDArray
from ndgrad.operator.image.resampling import chosen_interpolation


class _Parameter(Parameter):
    _trainer = _var = None

    @property
    def _data(self) -> list[NDArray] | None:
        return list(self._arrays.values()) or None

    @_data.setter
    def _data(self, arrays: Sequence[NDArray] | None) -> None:
        self._arrays = {array.ctx: array for array in arrays or ()}

    @property
    def _grad(self) -> list[NDArray] | None:
        return self.list_grad() if self._arrays and self.grad_req != "null" else None

    @_grad.setter
    def _grad(self, gradients: Sequence[NDArray] | None) -> None:
        if gradients:
            autograd.mark_variables(list(self._arrays.values()), gradients, self.grad_req)

    @property
    def _deferred_init(self) -> tuple[object, ...]:
        """The initializer, the devices, the default initializer and the values; or nothing."""
        return () if self._deferred is None else (*self._deferred, self._deferred[0], None)

    @_deferred_init.setter
    def _deferred_init(self, waiting: tuple[object, list[Context], object, None] | None) -> None:
        self._deferred = (waiting[0] or waiting[2], waiting[1]) if waiting else None

    @property
    def _ctx_list(self) -> list[Context] | None:
        return list(self._arrays) or None

    @_ctx_list.setter
    def _ctx_list(self, contexts: object) -> None:
        """The devices are those of `_data`, which is set along with them."""

    _ctx_map = _ctx_list

    def _check_and_get(
        self, arrays: Sequence[NDArray] | None, ctx: Context | type[list[object]] | None
    ) -> NDArray | Sequence[NDArray]:
        """The array on `ctx`, of `_data` or `_grad`; or all of them, if `ctx` is `list`."""
        arrays = arrays or list(self._replicas().values())
        if isinstance(ctx, type):
            return arrays
        return arrays[list(self._arrays).index(self._replica(ctx).ctx)]

    def _load_init(
        self, data: NDArray, ctx: Contexts, cast_dtype: bool = False, dtype_source: str = "current"
    ) -> None:
        load_into({self.name: self}, {self.name: data}, ctx, False, False, cast_dtype, dtype_source)


class _Trainer(Trainer):
    # The store is ready from the start, and never holds the optimizer.
    _kv_initialized, _update_on_kvstore, _params_to_init = True, False, ()

    @property
    def _contexts(self) -> list[Context]:
        return self._params[0].list_ctx() if self._params else [current_context()]

    @property
    def _param2idx(self) -> dict[str, int]:
        return {param.name: index for index, param in enumerate(self._params)}

    def _allreduce_grads(self) -> None:
        self.allreduce_grads()


class _NDArray(NDArray):
    __slots__ = ()

    @property
    def _fresh_grad(self) -> bool:
        return self.grad is not None and variable_of(self).fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        if self.grad is not None:
            variable_of(self).fresh = bool(fresh)


def _by_module() -> dict[str, dict[str, object]]:
    dtypes = {-1: None} | {code: dtype.type for code, dtype in enumerate(DTYPES)}
    stypes = {-1: "undefined"} | dict(enumerate(STYPES))
    tables: dict[str, object] = {
        "_DTYPE_MX_TO_NP": dtypes,
        "_DTYPE_NP_TO_MX": {dtype: code for code, dtype in dtypes.items()},
        "_STORAGE_TYPE_ID_TO_STR": stypes,
        "_STORAGE_TYPE_STR_TO_ID": {stype: code for code, stype in stypes.items()},
    }
    return {
        "mxnet.gluon.utils": {
            "_get_repo_url": downloading.repo_url,
            "_get_repo_file_url": downloading.repo_file_url,
        },
        "mxnet.image.image": {
            "_get_interp_method": chosen_interpolation,
            "copyMakeBorder": copyMakeBorder,
        },
        "mxnet.contrib.amp.loss_scaler": {"LossScaler": LossScaler},
        "mxnet.executor_manager": {"_split_input_slice": split_batch},
        "mxnet.kvstore.base": {"TestStore": KVStoreBase.register(TestStore)},
        "mxnet.ndarray": tables,
        "mxnet.ndarray.ndarray": tables | {"array": nd.array, "empty": nd.empty, "zeros": nd.zeros},
        "mxnet.operator": {
            "OperatorArguments": introspection.OperatorArguments,
            "get_all_registered_operators": introspection.get_all_registered_operators,
            "get_operator_arguments": introspection.get_operator_arguments,
        },
        "mxnet.gluon.data.dataloader": {
            "_as_in_context": dataloader._placed,
            "_MultiWorkerIter": MultiWorkerIter,
        },
    }


def _unpickle_context(device_type: str, device_id: int) -> Context:
    """Pickles name this function, so it stays here."""
    return Context(device_type, device_id)


def install() -> None:
    # Libraries write this name in their files, and refuse others. Pickles need not depend on it.
    Context.__module__ = "mxnet.context"
    copyreg.pickle(Context, lambda ctx: (_unpickle_context, (ctx.device_type, ctx.device_id)))
    for path, names in _by_module().items():
        vars(sys.modules[path]).update(names)
    for lender in _Parameter, _Trainer, _NDArray:
        for name, member in vars(lender).items():
            if not name.startswith("__") and member is not lender:  # as its `_result_class` is
                setattr(lender.__bases__[0], name, member)
