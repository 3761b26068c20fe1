"""The Celery worker: it claims jobs, and supervises a training process for each."""
