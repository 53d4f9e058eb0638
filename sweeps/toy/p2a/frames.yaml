description: p2a/frames on shapes, with the tiny backbone
extends: [p2a/frames, toy/p2a/_base]
