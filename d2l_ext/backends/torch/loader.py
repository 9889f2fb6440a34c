"""What a PyTorch DataLoader holds."""

from typing import Any

from torch.utils import data


def contents(loader: Any) -> tuple[Any, int, bool, bool] | None:
    """Its columns, its batch size, and whether it shuffles and drops a short batch."""
    order = type(getattr(loader, "sampler", None))
    if order not in (data.RandomSampler, data.SequentialSampler) or not loader.batch_size:
        return None
    dataset = loader.dataset
    if getattr(loader.sampler, "replacement", False) or len(loader.sampler) != len(dataset):
        return None
    if isinstance(dataset, data.TensorDataset) and loader.collate_fn is data.default_collate:
        columns = dataset.tensors
    else:
        columns = loader.collate_fn([dataset[i] for i in range(len(dataset))])
    return columns, loader.batch_size, order is data.RandomSampler, loader.drop_last
