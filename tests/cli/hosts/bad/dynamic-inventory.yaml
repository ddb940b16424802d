plugin: amazon.aws.aws_ec2
regions: [eu-west-1]
#> error: dynamic-inventory.yaml, line 1: this is a dynamic inventory, whose `plugin` only Ansible can run
#> Suggestion: pipe `ansible-inventory -i FILE --list` into --hostfile -
