description: p2a/ways on shapes, with the tiny backbone
extends: [p2a/ways, toy/p2a/_base]
