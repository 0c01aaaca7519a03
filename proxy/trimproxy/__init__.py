"""A reverse proxy that fits LLM chat requests into a token budget. Start reading at `pipeline.py`."""
