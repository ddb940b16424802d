//! The cluster as text, JSON, CSV, HTML and metrics.
