description: p2a/components on shapes, with the tiny backbone
extends: [p2a/components, toy/p2a/_base]
