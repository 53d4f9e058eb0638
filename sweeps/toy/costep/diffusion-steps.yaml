description: costep/diffusion-steps on shapes, with the tiny backbone
extends: [costep/diffusion-steps, toy/costep/_base]
