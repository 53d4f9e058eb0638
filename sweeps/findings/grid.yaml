description: Which temporal models detect the direction of time, on shapes
extends: toy/costep/temporal
base: {tasks.count: 4}
table: {rows: [method.name, method.temporal], columns: null}
