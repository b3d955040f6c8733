"""Sends each request of a JSON list with the stock `openai` client, and prints what came back."""

import json
import sys

from openai import APIError, OpenAI

client = OpenAI(base_url=sys.argv[1] + "/v1", api_key="none", max_retries=0)


def ask(request: dict) -> dict:
    chat = "messages" in request
    create = client.chat.completions.create if chat else client.completions.create
    try:
        answer = create(model="smollm2", **{"temperature": 0, **request})
        chunks = list(answer) if request.get("stream") else [answer]
    except APIError as error:
        return {"error": getattr(error, "status_code", "in stream")}
    choices = [choice for chunk in chunks for choice in chunk.choices]
    if chat:
        texts = [(choice.delta if request.get("stream") else choice.message).content for choice in choices]
    else:
        texts = [choice.text for choice in choices]
    usage = chunks[-1].usage
    return {
        "text": "".join(text or "" for text in texts),
        "reasons": [choice.finish_reason for choice in choices if choice.finish_reason],
        "usage": usage and [usage.prompt_tokens, usage.completion_tokens, usage.total_tokens],
    }


print(json.dumps([ask(request) for request in json.loads(sys.argv[2])]))
