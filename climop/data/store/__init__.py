"""The store: Zarr that records which of its times are complete."""

from climop.data.store.reader import Status, Store, is_store
from climop.data.store.writer import StoreWriter

__all__ = ["Status", "Store", "StoreWriter", "is_store"]
