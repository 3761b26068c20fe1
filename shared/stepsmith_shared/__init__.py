"""What the API and the workers share: settings, job state, metrics, files and the queue."""
