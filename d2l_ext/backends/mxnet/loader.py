"""What a Gluon DataLoader holds."""

from typing import Any

from mxnet.gluon import data

from d2l_ext.errors import UserError


def contents(loader: Any) -> tuple[Any, int, bool, bool] | None:
    """Its columns, its batch size, and whether it shuffles and drops a short batch."""
    batches = getattr(loader, "_batch_sampler", None)
    order = type(getattr(batches, "_sampler", None))
    if batches is None or order not in (data.RandomSampler, data.SequentialSampler):
        return None
    if batches._last_batch == "rollover":
        raise UserError("data_iter must have last_batch 'keep' or 'discard', not 'rollover'")
    dataset = loader._dataset
    if isinstance(dataset, data.ArrayDataset):
        columns = dataset._data
    else:
        columns = next(iter(data.DataLoader(dataset, len(dataset))))
    return (
        columns,
        batches._batch_size,
        order is data.RandomSampler,
        batches._last_batch == "discard",
    )
