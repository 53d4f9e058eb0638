description: costep/timing on shapes, with the tiny backbone
extends: [costep/timing, toy/costep/_base]
