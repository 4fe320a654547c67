# manifest.json is what `dbt parse` (1.12) wrote for this project, less the keys that are not read.
name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
