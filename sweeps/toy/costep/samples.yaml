description: costep/samples on shapes, with the tiny backbone
extends: [costep/samples, toy/costep/_base]
