"""A conversation with Claude on Amazon Bedrock.

    timemachine record -- python examples/frameworks/bedrock_chat.py

Set AWS_REGION, your AWS credentials, and MODEL to the id of a model or an inference profile.
"""

import os

from anthropic import AnthropicBedrock
from shelves import converse

converse(AnthropicBedrock(), os.environ["MODEL"])
