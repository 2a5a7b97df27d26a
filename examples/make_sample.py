"""Print a small made-up CSV: 300 ships of three kinds, with four measurements each."""

import random

# Typical length (m), length over width, and speed (knots).
KINDS = {"ferry": (120, 5.5, 22), "tanker": (250, 5.8, 14), "trawler": (40, 4.2, 11)}

draw = random.Random(7).gauss
print("kind,length,width,draught,speed")
for _ in range(100):
    for kind, (typical_length, slenderness, speed) in KINDS.items():
        length = typical_length * draw(1, 0.15)
        width = length / draw(slenderness, 0.3)
        draught = width * draw(0.33, 0.04)
        print(f"{kind},{length:.1f},{width:.1f},{draught:.1f},{draw(speed, 1.5):.1f}")
