# The Zürich hall
all:
  hosts:
    login1:
      ansible_host: 192.0.2.7
      note: by the door
  vars:
    ansible_user: everyone
    ansible_become_password: !vault |
      $ANSIBLE_VAULT;1.1;AES256
      00
  children:
    compute:
      vars: {ansible_user: parent, ansible_port: 2200}
      children:
        cpu:
          hosts:
            n[01:03]:
            n02: {ansible_user: own, ansible_port: 2202}
        gpu:
          hosts: gpu-[a:b]
gpu:
  hosts:
    big[1:3:2]:
  vars:
    ansible_user: child
