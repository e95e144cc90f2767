CREATE DATABASE keystone;
CREATE DATABASE glance;
CREATE DATABASE placement;
CREATE DATABASE nova_api;
CREATE DATABASE nova;
CREATE DATABASE nova_cell0;
CREATE DATABASE cyborg;
GRANT ALL ON *.* TO 'openstack'@'127.0.0.1' IDENTIFIED BY '$password';

-- The installer leaves root without a password; keep it to the private socket.
DELETE FROM mysql.global_priv WHERE user = 'root' AND host != 'localhost';
FLUSH PRIVILEGES;
