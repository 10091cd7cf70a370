from mapping.dialects.key_cache import KeyCache


def test_a_key_is_classified_once():
    asked = []
    cache = KeyCache(lambda key: asked.append(key) or key.endswith(".id"))
    assert list(cache.select(["user.id", "model", "user.id", "model"])) == ["user.id", "user.id"]
    assert asked == ["user.id", "model"]


def test_a_sender_cannot_fill_the_memory_with_keys():
    cache = KeyCache(len)
    keys = [f"key {number}" for number in range(20_000)] + ["long" * 1000]
    assert [cache[key] for key in keys] == list(map(len, keys))
    assert len(cache) < 5000
    assert keys[-1] not in cache
