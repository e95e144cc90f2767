clouds:
  admin: &admin
    region_name: RegionOne
    auth:
      auth_url: http://$keystone/v3
      username: admin
      password: "$password"
      project_name: admin
      user_domain_id: default
      project_domain_id: default
  # Cyborg reads bitstream images through a cloud with this very name.
  devstack-admin: *admin
