"""Data in one shape: readers for files and services, and the store."""

from climop.data.fields import assemble, field_names, join_field, select_field, split_field
from climop.data.files import open_dataset
from climop.data.ingestion import ingest
from climop.data.store import StoreWriter
from climop.data.summary import summarise

__all__ = [
    "StoreWriter",
    "assemble",
    "field_names",
    "ingest",
    "join_field",
    "open_dataset",
    "select_field",
    "split_field",
    "summarise",
]
