"""How much of an object is kept. Each limit is far above real use; docs/counting.md says what happens past it."""

LONGEST_NAME = 253
LONGEST_TEXT = 1024
LONGEST_NUMBER = 64
# An annotation that lists cards, and a GPU object without its status.
LONGEST_LISTING = 2**14
# What is read of a pod's spec, as JSON.
LARGEST_SPEC_BYTES = 2**16
MOST_RESOURCES = 64
MOST_LABELS = 128
MOST_CLAIMS = 256
# For each pod: how many annotations that the schemes read, and how many signs of GPU sharing, are kept.
MOST_ANNOTATIONS = 64
MOST_SIGNS = 16
# How many of a pod's labels, and of its annotations, are searched for those signs.
MOST_SEARCHED_KEYS = 256
# How much of a value is looked at, to tell whether it is a sign of GPU sharing.
LONGEST_SIGN = 256
# The key of a label or an annotation: Kubernetes allows 253 characters, a slash and 63 more.
LONGEST_KEY = 317
# Kubernetes counts in 64 bits.
LARGEST_QUANTITY = 2**63 - 1
# Go's JSON goes 10,000 levels deep, and a tenant may put as much into a ResourceClaim's parameters.
RECURSION_LIMIT = 11_000
