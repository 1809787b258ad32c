"""Mirrors a record in MLflow. Its only user."""
