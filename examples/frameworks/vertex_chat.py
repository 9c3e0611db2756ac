"""A conversation with Claude on Vertex AI.

    timemachine record -- python examples/frameworks/vertex_chat.py

Set CLOUD_ML_REGION, ANTHROPIC_VERTEX_PROJECT_ID and MODEL, and have Google's default credentials.
"""

import os

from anthropic import AnthropicVertex
from shelves import converse

converse(AnthropicVertex(), os.environ["MODEL"])
