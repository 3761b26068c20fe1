"""Check a few-shot result from its weights file alone, one query at a time.

python examples/reproduce_accuracy.py weights.safetensors [the path of your images]
"""

import sys

import stepsmith

learned = stepsmith.load(sys.argv[1])
right = []
for support, queries in learned.test_episodes(*sys.argv[2:3]):
    classifier = learned.adapt(support.images, support.labels)
    for image, label in zip(queries.images, queries.labels, strict=True):
        right.append(classifier.predict([image]) == [label])
print(f"accuracy {sum(right) / len(right):.4f} on {len(right)} queries")
