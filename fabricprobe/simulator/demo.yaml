nodes: 64
rails: 8
fabric: infiniband
seed: 1
storage_card: true
faults:
  - {part: cable, node: gpu0017, port: mlx5_3, bandwidth: 0.5}
  - {part: card, node: gpu0040, port: mlx5_0, bandwidth: 0.5}
  - {part: cable, node: gpu0052, port: mlx5_6, down: true}
  - {part: optic, node: gpu0023, port: mlx5_1, errors_per_s: 50}
  - {part: card, node: gpu0008, port: mlx5_5, pcie_width: 8}
