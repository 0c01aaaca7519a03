from trimproxy.cache import Cache


def test_what_is_not_read_is_forgotten_and_what_is_read_stays():
    cache = Cache(1000, usual_size=100)
    cache.put("read", "kept", 100)
    for number in range(50):
        cache.put_all([number], ["value"])
        assert cache.get_all(["read", "absent"]) == ["kept", None]
    assert cache.get_all([*range(40), 49]) == [None] * 40 + ["value"]


def test_a_value_too_large_for_the_cache_pushes_nothing_out():
    cache = Cache(1000)
    cache.put("small", "kept", 100)
    for key in "abc":
        cache.put(key, "vast", 600)
    assert (cache.get("small"), cache.get("a")) == ("kept", None)
