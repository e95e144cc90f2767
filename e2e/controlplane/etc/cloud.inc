  $cloud:
    region_name: RegionOne
    auth:
      auth_url: http://$keystone/v3
      username: $user
      password: "$password"
      project_name: $project
      user_domain_id: default
      project_domain_id: default
