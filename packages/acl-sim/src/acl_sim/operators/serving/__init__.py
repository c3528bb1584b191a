"""The fused operators with which language models are served."""
