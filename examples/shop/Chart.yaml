apiVersion: v2
name: shop
version: 1.0.0
description: A chart that installs on every version, and has two faults that show later.
