"""Anthropic Messages, also as served by Bedrock and Vertex."""
