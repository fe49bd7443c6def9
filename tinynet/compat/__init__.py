"""Names that exist only so that MXNet programs run."""
