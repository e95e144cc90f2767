version: 1
functions:
  - {name: gzip, idle: 2}
  - {name: fft, idle: 1, image: 5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11}
  - name: aes
    image:
      - 0b8e2c1a-3d4f-4a5b-8c6d-7e8f9a0b1c2d
      - 1c9f3d2b-4e5a-4b6c-9d7e-8f9a0b1c2d3e
follow_demand: true
max_loading: 2
