description: costep/prompt-length on shapes, with the tiny backbone
extends: [costep/prompt-length, toy/costep/_base]
