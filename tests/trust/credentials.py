"""Credential-shaped strings, put together at run time."""

import base64
import random
import string

from tests.trust.records import encode

ALPHANUMERIC = string.ascii_letters + string.digits


def credentials(seed):
    """For each kind, a text that holds a credential, and the part of it that must not survive."""
    chance = random.Random(seed)

    def some(count, alphabet=ALPHANUMERIC):
        return "".join(chance.choices(alphabet, k=count))

    def key_block(kind, line_break="\n", end=True):
        lines = [some(64, ALPHANUMERIC + "+/") for _ in range(3)]
        first, last = (f"-----{word} {kind}PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
        return line_break.join([first, *lines, *[last] * end]), lines[1]

    def within(template, secret):
        return template.replace("*", secret), secret

    return {
        "aws": within("AK" + "IA*", some(16, string.ascii_uppercase + "234567")),
        "aws-secret": within("aws_secret_access_key = *", some(39, ALPHANUMERIC + "+/") + "7"),
        "azure": within("AccountName=shop;AccountKey=*;EndpointSuffix=x", some(86, ALPHANUMERIC + "+/") + "=="),
        "azure-sas": within("https://shop.example/a?sv=2024&sig=*", some(44)),
        "google": within("AI" + "za*", some(35)),
        "openai": within("sk" + "-*", some(48)),
        "openai-project": within("sk" + "-proj-*", some(80, ALPHANUMERIC + "_-")),
        "anthropic": within("sk" + "-ant-api03-*", some(90, ALPHANUMERIC + "_-")),
        "hugging-face": within("hf" + "_*", some(34)),
        "stripe": within("sk" + "_live_*", some(24)),
        "slack": within("xo" + "xb-1234567890-*", some(24)),
        "npm": within("np" + "m_*", some(36)),
        "github": within("gh" + "p_*", some(36)),
        "github-fine-grained": within("github" + "_pat_*", f"{some(22)}_{some(59)}"),
        "gitlab": within("gl" + "pat-*", some(20)),
        "bitbucket": within("AT" + "BB*", some(32)),
        "jwt": within(encode(b'{"alg":"HS256"}') + "." + encode(b'{"sub":"1"}') + ".*", some(43)),
        "private-key": key_block(""),
        "rsa-key-from-windows": key_block("RSA ", "\r\n"),
        "key-in-a-diff": key_block("OPENSSH ", "\n-"),
        "key-cut-short": key_block("EC ", end=False),
        "url-password": within("postgres://shop:*@db.example/shop", some(6) + "@%2F" + some(6)),
        "url-password-alone": within("redis://:*@cache.example", some(12)),
        "url-password-with-slash": within("amqp://shop:*@queue.example", f"a{some(6)}/{some(6)}"),
        "header-in-a-list": within('{"name": "Authorization", "value": "Basic *"}', some(12)),
        "bearer": within("Authorization: Bearer *", some(12)),
        "basic": within("-H 'proxy-authorization: basic *'", base64.b64encode(f"me:{some(9)}".encode()).decode()),
        "header-in-code": within('headers["Authorization"] = "token *"', some(20)),
        "curl": within("curl -s -u admin:* https://shop.example", some(10)),
        "variable": within("export DB_PASSWORD=*", some(12, string.ascii_letters)),
        "yaml": within("api_key: *", some(11) + "4"),
        "json": within('{"client_secret": "*"}', some(12, string.ascii_letters)),
    }


KINDS = list(credentials(0))
