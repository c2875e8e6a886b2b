- name: inner
  run: [test, "${word}", =, right]
