shop:
  target: prod
  outputs:
    prod: {type: postgres, host: 127.0.0.1, port: 1, user: dbt, password: "", dbname: shop, schema: marts}
