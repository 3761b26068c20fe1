"""A client for the HTTP API."""

from stepsmith.client.calls import Client
from stepsmith.client.documents import Dataset, Event, Job, Model, Sweep, Worker

__all__ = ["Client", "Dataset", "Event", "Job", "Model", "Sweep", "Worker"]
