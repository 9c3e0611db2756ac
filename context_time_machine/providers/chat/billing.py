"""The one hosted tool of Chat Completions."""

from collections import Counter

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.billing import Billing


class ChatBilling(Billing):
    def hosted_uses(self, request: Json, reply: Json) -> Counter[str]:
        return +Counter(web_searches=int("web_search_options" in request))
