# Every table that a consumer depends on is watched for its landing time, rows and schema.
# That scans nothing. To watch the columns too, at one scan for each write, add a warehouse and use
#   {T0: auto, T1: auto, T2: light, T3: light}
# in place of `light`. A table's own `monitor`, or `monitor: false`, wins over this.
datasets:
  - name: "*"
    monitor_paths: light
