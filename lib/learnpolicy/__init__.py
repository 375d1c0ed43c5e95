"""Bounded learn stores, a pre-compaction flush and recall, using only the standard library.

The public API is what this module exports, `learnpolicy.flush`, `learnpolicy.recall` and
`learnpolicy.praisonai.attach`.
"""

__version__ = "0.2.0"
__all__ = ["Store", "StoreError", "prune"]

# Every Python process in a pod imports this package, so it imports nothing until asked, not even typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from learnpolicy.store.public import Store, StoreError, prune
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from learnpolicy.store import public

        return getattr(public, name)
