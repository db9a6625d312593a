"""What annotation tools save and export. Each module has ``takes`` and ``read``."""
